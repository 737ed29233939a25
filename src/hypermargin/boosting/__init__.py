"""The boosting loop and the AdaBoost family."""
