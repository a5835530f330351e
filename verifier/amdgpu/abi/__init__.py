"""Calling conventions, kernel arguments, and the attributes that affect them."""
