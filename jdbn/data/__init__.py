"""Users' tables as checked, weighted rows, and the losses and scalers on them."""
