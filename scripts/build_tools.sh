# A step of the Dockerfile reads this to get uv, hatchling and rattler. They and all caches go when the step ends.
export HOME=/tmp/home PATH=/tmp/home/tools/bin:$PATH UV_CONSTRAINT=/build/requirements.lock UV_PYTHON_DOWNLOADS=never
export SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
export PIP_CERT=$SSL_CERT_FILE NODE_EXTRA_CA_CERTS=$SSL_CERT_FILE
trap 'rm -r $HOME /build' EXIT
python3 -m venv $HOME/tools && pip install --quiet uv==0.14.0 \
  && uv pip install --quiet --python $HOME/tools hatchling py-rattler
