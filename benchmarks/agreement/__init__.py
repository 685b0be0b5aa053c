"""Each algorithm's compiled update against its eager one, at its default widths and batch size."""
