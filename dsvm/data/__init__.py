"""From a user's files to blocks of rows that a kernel can take.

`formats` parses files, `store` keeps their raw values in zarr, `dataset` joins the two, and `preprocessing` encodes
and scales what is stored. Everything above this package sees only `blocks`.
"""
