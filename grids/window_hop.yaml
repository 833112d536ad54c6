# The Mel-CNN's window against its hop.
data: synthetic
only: ["03"]
grid:
  mel_window_ms: [32, 64, 128, 256]
  mel_hop_ms: [32, 64, 128]
