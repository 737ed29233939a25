"""The additive SVM, its knots and its curves."""
