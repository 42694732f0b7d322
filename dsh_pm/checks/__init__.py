"""What is wrong with a profile. The same rules serve `doctor` and every change."""
