"""Write docs/api.md from the docstrings of the public names.

Griffe parses the docstrings and griffe2md renders them. Signatures and docstrings are read from
the imported objects, because the workflows add their option groups to both at import.
"""

import annotationlib
import inspect
import pkgutil
import re
import textwrap
from functools import cached_property
from importlib import import_module
from pathlib import Path

import griffe
import griffe2md

OUTPUT_PATH = Path(__file__).with_name("api.md")
PUBLIC_MODULES = "hypermargin", "hypermargin.clinical", "hypermargin.selection"
# The classes that users receive but do not import, each with its supported methods. A name in the
# manual is a promise to users, so the methods that only the package calls are not listed.
RESULT_METHODS = {
    "additive.curves:Curve": "",
    "additive.pairs.terms:PairEffect": "",
    "additive.reduction:Reduction": "columns survival",
    "app.server:PageServer": "close wait_until_closed",
    "evaluation.assessment:Assessment": "",
    "evaluation.metrics:ConfusionMatrix": "summary",
    "evaluation.risk:Estimate": "",
    "io.labels.reader:Labels": "",
    "io.legend:Legend": "get_colour get_name",
    "io.raster.scenes:Scene": "read",
    "spatial.base:SceneClassifier": "fit fit_predict predict predict_proba",
    "tabular.model:TableModel": "describe predict predict_proba read",
    "tabular.result:CohortAssessment": "summary",
    "tabular.result:TableFit": "summary",
    "tabular.result:TableResult": "",
    "workflows.assessment.map_assessment:MapAssessment": "summary",
    "workflows.assessment.sample:MapSample": "summary",
    "workflows.scene.evaluate:Evaluation": "summary",
    "workflows.scene.predict_directory:DirectoryResult": "summary to_frame",
    "workflows.scene.result:MapResult": "plot summary to_xarray",
    "workflows.select.result:Selection": "summary",
    "workflows.table.predict:TablePredictions": "summary",
}
RESULT_CLASSES = {
    pkgutil.resolve_name(f"hypermargin.{path}"): methods.split()
    for path, methods in RESULT_METHODS.items()
}
# Members of any class that only the package uses, and scikit-learn's generated setters.
HIDDEN_MEMBER = re.compile(
    r"_.*|set_\w+_request|band_record|cache_limits|check_rows|compute_halo|current|get_window_size"
)
HEADER = """# API reference

`make docs` generates this page from the docstrings, so edit those instead. The
[overview](reference.md) groups the names by task. Estimators also have the methods that they
inherit from scikit-learn, such as `get_params` and `score`."""
RENDER_CONFIG = griffe2md.default_config | {"docstring_section_style": "list"}
TEMPLATE = griffe2md.prepare_env().get_template("docstring.md.jinja")
CHOICES_MARKER = "CHOICES "
PROPERTY_TYPES = property, cached_property


def collect_sections():
    """Return the objects to document, by section title and then by qualified name."""
    sections, seen_ids = {}, set()
    for module in map(import_module, PUBLIC_MODULES):
        objects = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
        sections[f"Module `{module.__name__}`"] = {
            f"{module.__name__}.{name}": value
            for name, value in objects.items()
            if id(value) not in seen_ids
        }
        seen_ids.update(map(id, objects.values()))
    sections["Result and base classes"] = dict(sorted((c.__name__, c) for c in RESULT_CLASSES))
    return sections


def format_link(qualified_name):
    anchor = qualified_name.lower().replace(".", "")
    return f"[`{qualified_name.rpartition('.')[2]}`](#{anchor})"


def render_docstring(text):
    # Griffe would drop whatever follows a leading set of choices, as in `{"auto"} or float`.
    text = re.sub(r"^([\w, ]+ : )\{", rf"\1{CHOICES_MARKER}{{", text, flags=re.MULTILINE)
    docstring = griffe.Docstring(text, parser="numpy", parser_options={"warnings": False})
    # Without a parent object, types stay text instead of becoming links.
    markdown = TEMPLATE.render(config=RENDER_CONFIG, docstring_sections=docstring.parsed, obj={})
    # Attributes have no headings to link to, and HTML tags are hard to read in a text editor.
    markdown = re.sub(r"\[(\*\*.+?\*\*)\]\(#\..*?\)", r"\1", markdown)
    return re.sub(r"</?code>", "", markdown).replace(CHOICES_MARKER, "").strip()


def render_signature(name, function):
    signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    text = re.sub(r"<function (\w+) at \w+>", r"\1", f"{name}{inspect.Signature(parameters)}")
    return f"```py\n{textwrap.fill(text, 96, subsequent_indent='    ')}\n```"


def collect_members(cls, documented_classes):
    """Return the sorted member names of `cls` that neither a library nor a documented base has."""
    inherited_names = {
        name for base in cls.__mro__[1:] if base in documented_classes for name in dir(base)
    }
    names = {
        name
        for base in cls.__mro__
        if base.__module__.startswith("hypermargin")
        for name in vars(base)
    }
    return sorted(name for name in names - inherited_names if not HIDDEN_MEMBER.fullmatch(name))


def has_entry(docstring, name):
    """Return whether `docstring` has a parameter or attribute entry for `name`."""
    return re.search(rf"^(\w+, )*{name}(, \w+)*( :|$)", docstring, re.MULTILINE) is not None


def render_class(cls, documented_classes):
    is_exported = cls not in RESULT_CLASSES
    if is_exported and not issubclass(cls, BaseException):
        yield render_signature(cls.__name__, cls)
    bases = [
        format_link(documented_classes[base]) if base in documented_classes else base.__name__
        for base in cls.__bases__
        if base in documented_classes or issubclass(base, BaseException)
    ]
    if bases:
        yield f"Inherits from {' and '.join(bases)}."
    docstring = inspect.getdoc(cls) or ""
    yield render_docstring(docstring)
    field_names = [
        f"`{name}`"
        for name in annotationlib.get_annotations(cls, format=annotationlib.Format.STRING)
        if not HIDDEN_MEMBER.fullmatch(name) and not has_entry(docstring, name)
    ]
    if field_names and not is_exported:
        yield f"**Fields:** {', '.join(field_names)}"
    for name in collect_members(cls, documented_classes):
        member, heading = getattr(cls, name), f"#### `{cls.__name__}.{name}`"
        if isinstance(member, PROPERTY_TYPES):
            if member.__doc__ and not has_entry(docstring, name):
                yield from (heading, render_docstring(inspect.getdoc(member)))
        elif inspect.isroutine(member) and (is_exported or name in RESULT_CLASSES[cls]):
            yield from (heading, render_signature(name, member))
            yield render_docstring(inspect.getdoc(member) or "")


def read_constant_docstring(qualified_name):
    """Return the string literal after a constant's assignment, which exists only in the source."""
    module_name, _, name = qualified_name.rpartition(".")
    path = Path(import_module(module_name).__file__)
    return griffe.visit(module_name, path, path.read_text("utf-8"))[name].docstring.value


def render_reference():
    """Return the text of docs/api.md."""
    sections = collect_sections()
    documented_classes = {
        value: name
        for objects in sections.values()
        for name, value in objects.items()
        if inspect.isclass(value)
    }
    blocks = [HEADER]
    blocks += [
        f"**{title}:** {', '.join(map(format_link, objects))}"
        for title, objects in sections.items()
    ]
    for title, objects in sections.items():
        blocks.append(f"## {title}")
        for name, value in objects.items():
            blocks.append(f"### `{name}`")
            if inspect.isclass(value):
                blocks += render_class(value, documented_classes)
            elif callable(value):
                blocks.append(render_signature(value.__name__, value))
                blocks.append(render_docstring(inspect.getdoc(value)))
            else:
                blocks.append(render_docstring(read_constant_docstring(name)))
    return re.sub(r"\n{3,}", "\n\n", "\n\n".join(blocks)).rstrip() + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_reference(), "utf-8", newline="\n")
