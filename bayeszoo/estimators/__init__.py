"""One scikit-learn style class per concept. Labels and frames become arrays here."""
