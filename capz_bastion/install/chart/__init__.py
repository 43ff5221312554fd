"""The Helm chart, made from the same objects as the manifests.

`values` declares what a user may set, `templates` puts those values into the objects, `syntax`
writes the result as Go templates, and `package` collects the files.
"""
