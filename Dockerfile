FROM python:3.11-slim

RUN useradd --create-home --uid 10001 trimtab && install -d -o trimtab /secrets /service-secrets \
 && install -d -o trimtab -m 700 /trimtab-home

# The dependencies come first, so that a change to the code does not fetch torch again.
WORKDIR /src
COPY pyproject.toml constraints.txt ./
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > requirements.txt \
 && pip install --no-cache-dir --constraint constraints.txt --requirement requirements.txt
COPY . .
RUN pip install --no-cache-dir --no-deps .

USER trimtab
WORKDIR /home/trimtab
CMD ["trimtab", "serve", "--host", "0.0.0.0"]
