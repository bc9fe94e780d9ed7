# scripts/image-root.sh prepares what is copied here.
FROM scratch
COPY target/image/root/ /
COPY --chown=65532:65532 target/image/data/ /data/

LABEL org.opencontainers.image.title="Tollgate" \
      org.opencontainers.image.description="Egress firewall and credential proxy for AI agents"
ENV TOLLGATE_LISTEN=0.0.0.0:3128 \
    TOLLGATE_ADMIN_LISTEN=0.0.0.0:9090 \
    XDG_CACHE_HOME=/data/cache
USER 65532:65532
WORKDIR /data
EXPOSE 3128 9090
HEALTHCHECK --interval=5s --timeout=4s --start-period=30s CMD ["/tollgate", "health"]
ENTRYPOINT ["/tollgate"]
CMD ["serve"]
