FROM seed
ENV GREETING="good morning"
WORKDIR /app
