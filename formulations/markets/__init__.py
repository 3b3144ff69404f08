"""Two-sided markets: buyers and sellers with smooth utilities and costs, and books of step orders."""
