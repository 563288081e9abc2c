# space-agent sets BASE to the template or the image with the project's toolchain.
ARG BASE=seed
ARG NODE=docker://node:22-bookworm-slim

FROM $NODE AS download
ARG VERSION=latest
RUN npm install --prefix /download --ignore-scripts --no-audit --no-fund --omit=optional "@google/gemini-cli@$VERSION"

FROM $BASE
USER root
# The agent gets its own Node, so that the project's version of Node does not matter.
COPY --from=download /usr/local/bin/node /opt/gemini/node
COPY --from=download /download/node_modules /opt/gemini/node_modules
COPY --chmod=755 start /usr/local/bin/start-agent
