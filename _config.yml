title: Unsupervised Learning, Proved and Run
author: the authors of the course
copyright: "2027"

# course_lib.site runs the pages itself, side by side, and hands Sphinx finished notebooks.
execute:
  execute_notebooks: "off"

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]

latex:
  use_jupyterbook_latex: false

sphinx:
  config:
    # Jupyter Book's own list, less what would load unused scripts or look outside the site.
    extensions:
      - myst_nb
      - jupyter_book
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_external_toc
      - sphinx_multitoc_numbering
      - course_lib.site.extension
    project: Unsupervised Learning, Proved and Run
    language: en
    include_patterns: ["book/**.md", "docs/*.md", "exercises/*.ipynb"]
    nb_custom_formats:
      .md: [nbformat.reads, {as_version: 4}]
    nb_merge_streams: true
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    myst_heading_anchors: 3
    html_context: {default_mode: auto}
    html_copy_source: false
    html_show_copyright: false
    html_domain_indices: false
    html_use_index: false
    mathjax3_config:
      chtml: {matchFontHeight: false, scale: 1.04}
      # Not the usual bundle, whose menu would add 400 kB to every page.
      loader: {load: [input/tex, output/chtml, a11y/assistive-mml]}
      # An unknown command is then an error that the browser test finds.
      tex: {packages: {"[-]": [noundefined]}}
    default_role: py:obj
    add_module_names: false
    autodoc_default_options: {members: true}
    autodoc_inherit_docstrings: false
    autodoc_member_order: bysource
    autodoc_typehints: none
    strip_signature_backslash: true
    napoleon_use_ivar: true
    napoleon_use_rtype: false
    toc_object_entries_show_parents: hide
    html_theme_options:
      article_header_end: [download-notebook.html, article-header-buttons.html]
      footer_content_items: [licence.html]
      home_page_in_toc: true
      navbar_persistent: []
      search_bar_text: Search the book
      use_download_button: false
      use_fullscreen_button: false
