"""Rules on which names mean the same thing. Resolution applies them."""
