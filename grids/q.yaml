# The scattering ensemble's Q, for both wavelets.
data: synthetic
only: ["04"]
grid:
  q1: [1, 2, 4, 6, 8, 12]
  wavelet: [gammatone, morlet]
