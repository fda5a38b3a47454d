"""Raw values in zarr: writing our stores, and reading ours or anyone's. docs/store-format.md has the layout."""
