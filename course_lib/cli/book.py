"""Build the book as a website.

Every page is run, and any warning fails the build and leaves the previous site in place. Pages
whose code and library are unchanged since the last build are not run again.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--serve", action="store_true", help="then serve it to this computer")
    parser.add_argument("--port", type=int, default=8000, help="the port of --serve (8000)")
    parser.add_argument(
        "--only",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="preview just this page or folder, such as book/01_pca; may be repeated",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="build into DIR/html (_build/html)")


def serve(html: Path, port: int) -> None:
    from functools import partial
    from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

    # Browsers run a module only if its type is right, and Windows' own table is often wrong.
    types = {".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm"}
    SimpleHTTPRequestHandler.extensions_map.update(types)
    handler = partial(SimpleHTTPRequestHandler, directory=str(html))
    with ThreadingHTTPServer(("127.0.0.1", port), handler) as server:
        print(f"Serving http://127.0.0.1:{server.server_port}/ until you press Ctrl+C", flush=True)
        server.serve_forever()


def run(arguments: Namespace) -> int:
    from course_lib.core.errors import CourseError
    from course_lib.site.build import build_site, default_folder

    if not 0 <= arguments.port < 2**16:
        raise CourseError(f"a port lies between 0 and 65535, and {arguments.port} does not")
    print("Running the pages, then writing the site:", flush=True)
    home = build_site(arguments.out or default_folder(arguments.only), arguments.only)
    print(f"Built. Open {home.as_uri()}")
    if arguments.serve:
        serve(home.parent, arguments.port)
    else:
        print("To do the exercises in their pages, serve it: course book --serve")
    return 0
