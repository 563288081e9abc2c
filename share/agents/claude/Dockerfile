# space-agent sets BASE to the template or the image with the project's toolchain.
ARG BASE=seed
ARG NODE=docker://node:22-bookworm-slim

FROM $NODE AS download
ARG VERSION=latest
RUN npm install --prefix /download --ignore-scripts --no-audit --no-fund "@anthropic-ai/claude-code@$VERSION"

FROM $BASE
USER root
COPY --from=download /download/node_modules/@anthropic-ai/claude-code-linux-x64/claude /usr/local/bin/claude
COPY --chmod=755 start /usr/local/bin/start-agent
