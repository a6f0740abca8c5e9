"""What a method is, what its models hold, and how plugins offer it. The methods are in plugins/."""
