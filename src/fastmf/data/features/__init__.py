"""The attributes of users and items."""
