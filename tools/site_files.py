"""MkDocs hooks that bring the README, the changelog and the examples into the site, from outside docs/."""

from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]


def on_files(files, config):
    for source, target in (("README.md", "index.md"), ("CHANGELOG.md", "CHANGELOG.md")):
        files.append(File.generated(config, target, content=(ROOT / source).read_text().replace("](docs/", "](")))
    for path in ROOT.glob("examples/*.py"):
        files.append(File.generated(config, f"examples/{path.name}", abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, **_):
    return markdown.replace("](../examples/", "](examples/")
