"""Speed and result measurements. Run each as `python -m benchmarks.<name>`."""
