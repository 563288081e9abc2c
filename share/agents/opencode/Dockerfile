# space-agent sets BASE to the template or the image with the project's toolchain.
ARG BASE=seed
ARG NODE=docker://node:22-bookworm-slim

FROM $NODE AS download
ARG VERSION=latest
RUN npm install --prefix /download --ignore-scripts --no-audit --no-fund "opencode-linux-x64-baseline@$VERSION"

FROM $BASE
USER root
COPY --from=download /download/node_modules/opencode-linux-x64-baseline/bin/opencode /usr/local/bin/opencode
