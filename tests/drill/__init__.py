"""The fault drill: breaks running sweeps, resumes them, and compares each with an undisturbed one."""
