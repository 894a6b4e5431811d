"""What the models that predict y from the columns of X share. Each base class adds one job.

    SupervisedEstimator (base)             reads X and y, and predicts block by block
      Regression (..design.base)           formulas and named coefficients: linear and logistic regression
      Classifier (classifier)              classes and their probabilities: logistic regression, and
        ClassTotals (totals)               one pass for totals by class
          ConjugateClassifier (conjugate)  both twins, part by part
            GenerativeClassifier           new rows: the discriminant and naive Bayes

Each concept's class has the same sections: reading, the twins, results, new rows.
"""
