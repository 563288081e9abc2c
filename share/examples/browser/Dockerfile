# The template for ./screenshot. In this directory, with the host of your Debian mirror:
#
#   space-template build --allow mirror.example.com browser .
FROM seed
RUN apt-get update && \
    apt-get install -y --no-install-recommends chromium fonts-dejavu-core && \
    apt-get clean
