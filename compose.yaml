services:
  clinic:
    build: .
    init: true
    ports:
      - "127.0.0.1:8888:8888" # only this computer can reach JupyterLab
    volumes:
      - .:/course # the lessons and your answers go in ./work
