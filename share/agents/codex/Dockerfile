# space-agent sets BASE to the template or the image with the project's toolchain.
ARG BASE=seed
ARG NODE=docker://node:22-bookworm-slim

FROM $NODE AS download
ARG VERSION=latest
RUN npm install --prefix /download --ignore-scripts --no-audit --no-fund "@openai/codex@$VERSION"

FROM $BASE
USER root
COPY --from=download /download/node_modules/@openai/codex-linux-x64/vendor/x86_64-unknown-linux-musl /opt/codex
RUN ln -sf /opt/codex/bin/codex /usr/local/bin/codex
COPY --chmod=755 start /usr/local/bin/start-agent
