# A stand-in for Node's container image, whose npm uses the mock registry. The context is the directory `node`
# that fetch-packages makes.
FROM seed
COPY node /usr/local/bin/node
COPY npm /usr/local/lib/npm
ARG CA
RUN ln -s ../lib/npm/bin/npm-cli.js /usr/local/bin/npm && echo "$CA" >/etc/mock-ca.pem
ENV NPM_CONFIG_REGISTRY=https://npm.test/registry/ NPM_CONFIG_CAFILE=/etc/mock-ca.pem NPM_CONFIG_UPDATE_NOTIFIER=false
