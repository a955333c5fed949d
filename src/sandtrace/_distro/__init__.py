"""Set-up inside the observed program: instrumentor, distro, logging bridge and delivery."""
