"""Interactive labelling: the jobs behind the page of `hypermargin.label`."""
