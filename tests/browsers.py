"""Headless Chromium and Firefox, driven by Selenium, for pages in local files."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from selenium import webdriver

EXECUTABLES = {
    "chromium": ("chromium", "chromedriver"),
    "firefox": ("firefox-esr", "geckodriver", "Xvfb"),
}

_CHROMIUM_ARGUMENTS = [
    "--headless",
    "--no-sandbox",  # the sandbox cannot run as root
    "--disable-dev-shm-usage",
    "--enable-unsafe-swiftshader",  # WebGL without a GPU
    "--force-prefers-reduced-motion",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
]
_FIREFOX_PREFERENCES = {
    "webgl.force-enabled": True,
    "ui.prefersReducedMotion": 1,
    "browser.download.folderList": 2,  # use browser.download.dir
    "browser.download.alwaysOpenPanel": False,
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


def list_missing_executables(name):
    return [executable for executable in EXECUTABLES[name] if not shutil.which(executable)]


def start_browser(name, download_directory):
    """Return the context manager of a browser with reduced motion and no background networking."""
    return {"chromium": _start_chromium, "firefox": _start_firefox}[name](str(download_directory))


def _start_chromium(download_directory):
    options = webdriver.ChromeOptions()
    options.binary_location, options.enable_bidi = shutil.which("chromium"), True
    options.arguments.extend(_CHROMIUM_ARGUMENTS)
    preferences = {
        "download.default_directory": download_directory,
        "profile.default_content_setting_values.automatic_downloads": 1,
    }
    options.add_experimental_option("prefs", preferences)
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


@contextmanager
def _start_firefox(download_directory):
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = shutil.which("firefox-esr"), True
    options.add_argument("-headless")
    options.preferences.update(_FIREFOX_PREFERENCES, **{"browser.download.dir": download_directory})
    with _start_x_server() as display:  # even headless, Firefox has no WebGL without one
        environment = {**os.environ, "DISPLAY": display}
        service = webdriver.FirefoxService(shutil.which("geckodriver"), env=environment)
        with webdriver.Firefox(options, service) as browser:
            yield browser


@contextmanager
def _start_x_server():
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f":{int(server.stdout.readline())}"
        finally:
            server.terminate()


def set_viewport(browser, width, height):
    viewport = {"width": width, "height": height}
    browser.browsing_context.set_viewport(context=browser.current_window_handle, viewport=viewport)
