"""What varies between candidates: structures and losses."""
