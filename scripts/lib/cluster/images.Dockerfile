# The images that every node starts with. The context is a root file system around Debian's static
# busybox, which stands in for the published image whatever its own version is. Its wget
# crashes when given -T: use `timeout N wget`.
FROM scratch AS busybox
COPY . /
ENV PATH=/bin
CMD ["sh"]

# Holds each pod's namespaces open.
FROM busybox AS pause
CMD ["sleep", "inf"]
