"""Single-frame accuracy on pictures and kernels that no estimator was trained or tuned on."""
