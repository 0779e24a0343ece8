# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up -d --build
# It is an overlay because a GPU reservation stops the whole stack from starting on a host without one.
services:
  worker:
    command: [trimtab, worker, --queue, cpu]

  gpu-worker:
    extends: {file: docker-compose.yml, service: worker}
    command: [trimtab, worker, --queue, gpu]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
