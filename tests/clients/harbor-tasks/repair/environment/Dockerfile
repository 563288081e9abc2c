FROM seed
RUN useradd --create-home worker
COPY --chown=worker total.sh /srv/total/
RUN chown worker /srv/total && seq 10 >/srv/total/numbers.txt
USER worker
WORKDIR /srv/total
