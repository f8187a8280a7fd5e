"""CAM++ rebuilt in 8 bits on the user's machine, from their own copy."""
