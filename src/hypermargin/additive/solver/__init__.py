"""The linear SVM on an implicit design matrix, and the tuning of its penalties."""
