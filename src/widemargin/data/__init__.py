"""Files as users have them, into labels and features."""
