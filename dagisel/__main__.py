"""python -m dagisel"""

from dagisel.start import run

if __name__ == "__main__":
    run()
