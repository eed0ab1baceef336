"""The Airy functions Ai and Bi and their derivatives, in float64."""
