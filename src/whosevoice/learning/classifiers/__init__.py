"""The classifiers of Jang, Sun and Mizutani's "Neuro-Fuzzy and Soft Computing", as scikit-learn estimators."""
