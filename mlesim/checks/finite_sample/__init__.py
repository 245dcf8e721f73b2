"""`fit.check()`: how an estimator behaves at the data's own n."""
