FROM seed
WORKDIR /app
