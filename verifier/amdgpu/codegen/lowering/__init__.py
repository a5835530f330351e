"""The steps before instruction selection, and the conversion to machine IR."""
