"""Where jobs' files are kept: a folder or S3.

`scratch` gives local folders for files on their way in or out.
"""
