# The template on which E2B's code interpreter SDKs run code. Use ./build to build it.
FROM seed
COPY packages /opt/code-interpreter/
RUN apt-get update && \
    xargs -a /opt/code-interpreter/packages apt-get install -y --no-install-recommends && \
    apt-get clean
COPY *.py /opt/code-interpreter/
USER user
WORKDIR /home/user
# Python ignores this directory unless it exists when the kernel starts, and pip installs into it.
RUN mkdir -p "$(python3 -m site --user-site)"
ENTRYPOINT ["python3", "/opt/code-interpreter/interpreter.py"]
