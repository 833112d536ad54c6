"""From sound to numbers. Nothing here is fitted."""
