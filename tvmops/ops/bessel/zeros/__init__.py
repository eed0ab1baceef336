"""The positive zeros of J, Y and their derivatives, in float64."""
