# The template that E2B's clients get as `base`, with the tools that E2B's own has. Use ./build to build it.
FROM seed
COPY packages /tmp/
RUN apt-get update && \
    xargs -a /tmp/packages apt-get install -y --no-install-recommends && \
    apt-get clean && rm /tmp/packages && \
    ln -s /usr/bin/yarnpkg /usr/bin/yarn
